# For wB97X-D labels. `openff-ml train ani --reference psi4` needs only the program on its PATH.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - psi4=1.10
  - libxc-c=7.0.0 # later versions break psi4 1.10
