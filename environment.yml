# From this folder: conda env create --file environment.yml && conda activate otc-agents
name: otc-agents
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .
