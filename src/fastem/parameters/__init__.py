"""Named parameters: their kinds, the forms of covariance, and the tree that holds them."""
