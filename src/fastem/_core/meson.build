compiler = meson.get_compiler('c')
if not compiler.compiles('typedef float vec __attribute__((vector_size(16)));', name: 'vector types')
  error('fastem needs GCC or Clang. On Windows, set CC=clang-cl.')
endif

libraries = [
  dependency('openmp', required: get_option('openmp')),
  compiler.find_library('m', required: false),
]

checks = get_option('bounds_checks').to_string('True', 'False')
directives = ['-X', f'boundscheck=@checks@,initializedcheck=@checks@']
directives += ['-X', 'embedsignature=True']  # the stubs are tested against these

# clang-cl takes GCC's flags only behind a prefix.
prefix = compiler.get_argument_syntax() == 'msvc' ? '/clang:' : ''

# Never -ffast-math: the kernels rely on infinities and NaN.
common_flags = ['-ffp-contract=fast', '-fno-math-errno', '-fno-strict-aliasing']
# Short loops over registers must be unrolled, and neither split nor turned into calls to memcpy.
if compiler.get_id() == 'gcc'
  common_flags += [
    '--param=max-completely-peeled-insns=1000',
    '-fno-tree-loop-distribution', '-fno-tree-loop-distribute-patterns',
  ]
endif

instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma', '-mbmi', '-mpopcnt'],
    'avx512': ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mfma', '-mbmi', '-mpopcnt'],
  }
endif

foreach isa, isa_flags : instruction_sets
  flags = []
  foreach flag : common_flags + isa_flags
    flags += prefix + flag
  endforeach
  foreach bits : ['32', '64']
    name = 'kernels_@0@_float@1@'.format(isa, bits)
    python.extension_module(
      name, 'kernels.pyx',
      cython_args: directives + ['--module-name', 'fastem._core.' + name],
      limited_api: get_option('limited_api'),
      c_args: flags + ['-DREAL_BITS=' + bits],
      dependencies: libraries,
      subdir: 'fastem/_core',
      install: true,
    )
  endforeach
endforeach

python.extension_module(
  'cpu', 'cpu.pyx',
  limited_api: get_option('limited_api'),
  dependencies: libraries,
  subdir: 'fastem/_core',
  install: true,
)

python.install_sources(
  '__init__.py', 'blas.py', 'cpu.pyi', 'interface.pyi', 'threads.py',
  subdir: 'fastem/_core',
)
