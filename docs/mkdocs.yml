site_name: qtorch-perceptron
# This folder holds only the site's own files. The hook adds the pages, from where they lie.
docs_dir: site
site_dir: ../build/site
hooks: [site/pages.py]
exclude_docs: "*.py\n!/benchmarks/*.py\n__pycache__/"
watch: [., ../README.md, ../CHANGELOG.md, ../notebooks, ../qtorch_perceptron]
use_directory_urls: false # so that the pages also open straight from the disk

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Using it:
      - docs/model.md
      - docs/models.md
      - docs/training.md
      - docs/data.md
      - docs/convolution.md
      - docs/hybrids.md
      - docs/report.md
      - docs/glossary.md
  - On a device:
      - docs/devices.md
      - docs/chip.md
      - docs/jobs.md
      - docs/qiskit-ml.md
  - Measurements:
      - docs/results.md
      - docs/speed.md
  - Notebooks:
      - Overview: notebooks/README.md
      - notebooks/1_paper.md
      - notebooks/2_cnn_hybrid.md
      - notebooks/3_noisy_device.md
  - Development:
      - docs/extending.md
      - docs/architecture.md
      - docs/contributing.md
      - CHANGELOG.md
  - API: # The hook adds a page for each module that api.md lists.
      - Overview: docs/api.md

theme:
  name: readthedocs
  highlightjs: false # it would come from the network
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [..]
          options:
            allow_inspection: false # read the source, and import nothing
            docstring_section_style: list
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
