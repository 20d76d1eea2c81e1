# BespokeFit's older stack, with pydantic 1 and DGL. Use it with OPENFF_ML_ENV=bespokefit.
channels:
  - conda-forge
dependencies:
  - python=3.10
  - pip
  - setuptools>=70
  - openff-bespokefit=0.4.3
  - openff-recharge=0.4.0
  - dgl=2.3.0
  - pytorch=2.3.1=cpu*
  - openmm-torch=1.4
  - filelock
  - jinja2
  - joblib>=1.4
  - safetensors
  - tqdm
  # For development.
  - hypothesis
  - xtb-python=22.1 # for the benchmark against BespokeFit
  - pytest
  - pip:
      - torchdata==0.9.0 # later versions lack a module that DGL imports
