# For free energies and vdW refits on x86 CPUs. Use it with OPENFF_ML_ENV=simulation.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - setuptools>=70
  - openff-toolkit-base=0.18
  - openff-interchange-base=0.5.2
  - openff-forcefields=2026.01
  - openmm=8.3.1 # the last whose CPU platform uses AVX
  - rdkit=2026.03
  - numpy=2.4
  - scipy=1.17
  - filelock
  - jinja2
  - joblib>=1.4
  - pymbar-core=4
  - safetensors
  - tqdm
  # For --scheduler.
  - dask-core
  - distributed
  # For development.
  - hypothesis
  - pytest=9
