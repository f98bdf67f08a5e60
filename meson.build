project(
  'fastem', 'c', 'cython',
  meson_version: '>=1.5',
  default_options: ['buildtype=release', 'c_std=gnu11,c11', 'python.allow_limited_api=false'],
)

python = import('python').find_installation(pure: false)

subdir('src/fastem/_core')

install_subdir(
  'src/fastem',
  install_dir: python.get_install_dir(),
  exclude_directories: ['_core'],
)
