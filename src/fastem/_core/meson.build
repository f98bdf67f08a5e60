compiler = meson.get_compiler('c')
libraries = [dependency('openmp', required: false), compiler.find_library('m', required: false)]

# Never -ffast-math: the kernels rely on infinities and NaN.
common_flags = ['-ffp-contract=fast', '-fno-math-errno', '-fno-strict-aliasing']
# Short loops over registers must not turn into calls to memcpy.
common_flags += compiler.get_supported_arguments('-fno-tree-loop-distribute-patterns')

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma', '-mbmi', '-mpopcnt'],
    'avx512': ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mfma', '-mbmi', '-mpopcnt'],
  }
endif

foreach isa, isa_flags : instruction_sets
  foreach bits : ['32', '64']
    name = 'kernels_@0@_float@1@'.format(isa, bits)
    python.extension_module(
      name, 'kernels.pyx',
      cython_args: ['--module-name', 'fastem._core.' + name],
      c_args: common_flags + isa_flags + ['-DREAL_BITS=' + bits],
      dependencies: libraries,
      subdir: 'fastem/_core',
      install: true,
    )
  endforeach
endforeach

python.extension_module(
  'cpu', 'cpu.pyx',
  dependencies: libraries,
  subdir: 'fastem/_core',
  install: true,
)

python.install_sources('__init__.py', 'blas.py', 'cpu.pyi', 'threads.py', subdir: 'fastem/_core')
