site_name: jaxcv
site_description: Exact cross-validation and bootstrap error curves, as one JAX kernel
theme: readthedocs
strict: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Quick start: index.md
  - Choosing a scheme and an estimate: choosing.md
  - Workflows: workflows.md
  - Tables and sparse data: tables.md
  - Models: models.md
  - Networks: networks.md
  - Searches and other estimators: searches.md
  - Intervals, tests and risk models: inference.md
  - Saving results: saving.md
  - What the numbers mean: numbers.md
  - From scikit-learn, glmnet or caret: switching.md
  - Memory, GPUs and clusters: scaling.md
  - Extending: extending.md
  - Performance: performance.md
  - API: api.md
  - Architecture: architecture.md
  - Data credits: data.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_options:
              warn_missing_types: false
