# conda env create -f environment.yml && conda activate permlab && permlab
name: permlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch=2.13.0
  - numpy>=2.0
  - scipy>=1.13
  - pot>=0.9.5
  - pandas>=2.2
  - scikit-learn>=1.5
  - networkx>=3.4.1
  - safetensors>=0.5
  - openpyxl>=3.1
  - pyarrow>=17
  - jinja2>=3.1
  - plotly>=7.1
  - pooch>=1.8
  - requests>=2.31
  - tqdm>=4.66
  - typer>=0.20
  - rich>=13.7
  - filelock>=3.15
  - psutil>=6.0
  - joblib>=1.4
  - lazy-loader>=0.4
  - packaging>=24
  - uvicorn>=0.30
  - jupyterlab>=4.4
  - ipywidgets>=8.1
  - anywidget>=0.9
  - rdkit>=2025.3
  - pip
  - pip:
      # conda-forge's Streamlit needs a pydeck that rules out ipywidgets 8.
      - streamlit>=1.69
      - torch-geometric>=2.7
      - optree>=0.20
      - jupyter-server-proxy>=4.4
      - --editable .[notebooks,molecules]
