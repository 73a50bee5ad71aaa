site_name: clampz
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [griffe_sphinx]
            heading_level: 3
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            inherited_members: true
            members_order: source
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_labels: false
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
              returns_multiple_items: false
              returns_named_value: false
nav:
  - Getting started: index.md
  - Concepts: concepts.md
  - Tutorials:
      - Physics: tutorials/physics.md
      - Bayesian networks: tutorials/networks.md
      - Vision: tutorials/vision.md
      - Machine learning and surveys: tutorials/learning.md
      - Counting solutions: tutorials/counting.md
      - Optimisation: tutorials/optimisation.md
      - Signed networks: tutorials/signed.md
  - Choosing a method: methods.md
  - What is guaranteed, and why: guarantees.md
  - Command line: command-line.md
  - Files and other libraries: formats.md
  - Python API: api.md
  - Variational methods and clamping: variational.md
  - Samples, the best assignment and temperature: queries.md
  - One model, many queries: compiled.md
  - Likelihood and fitting: learning.md
  - Theory: theory.md
  - The paper, reproduced: paper.md
  - Running on a cluster: cluster.md
  - Performance: performance.md
  - Architecture: architecture.md
