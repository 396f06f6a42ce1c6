site_name: helpful
site_description: Predict how helpful a review will be, rank an item's reviews by it, and say why.
strict: true
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - tables
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            merge_init_into_class: true
nav:
  - index.md
  - Use it:
      - rank.md
      - prior.md
      - input.md
      - scikit-learn.md
      - explanations.md
      - evaluate.md
      - production.md
      - model-files.md
      - scale.md
  - Choose a model:
      - default-model.md
      - hmm-lda.md
      - trees.md
      - text-features.md
      - sampler.md
  - Measurements:
      - results.md
      - speed.md
  - Reference:
      - api.md
      - install.md
      - architecture.md
