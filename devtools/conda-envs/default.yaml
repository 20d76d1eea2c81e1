# All that the packages, their tests and their linters need.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - setuptools>=70
  # The full openff-toolkit package would bring NAGL and an old torch.
  - openff-toolkit-base=0.18
  - openff-interchange-base=0.5.2
  - openff-forcefields=2026.01
  - openmm=8.5
  - openmm-torch=1.5.1
  - pytorch=2.10=cpu*
  - rdkit=2026.03
  - numpy=2.4
  - scipy=1.17
  - filelock
  - jinja2
  - joblib>=1.4
  - pymbar-core=4
  - safetensors
  - tqdm
  # For --scheduler, and for --reference xtb.
  - dask-core
  - distributed
  - qcengine=0.51
  - xtb-python=22.1
  # For openff-ml train.
  - ase=3
  - mopac=23.2
  - openff-recharge=0.4.0
  - pyscf=2
  # For development.
  - hypothesis
  - mypy=2.3
  - pytest=9
  - ruff=0.16
  - pip:
      - openmmml==1.6 # for its test; conda-forge's build would bring TorchANI
