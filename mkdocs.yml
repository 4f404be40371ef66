site_name: specfast
theme: readthedocs

nav:
  - index.md
  - Equilibrium from short runs:
      - tutorial-equilibrium.md
      - tutorial-kinetics.md
      - equilibrium.md
      - kinetics.md
      - diagnostics.md
      - methods-equilibrium.md
  - Regression:
      - tutorial-regression.md
      - regression.md
      - kernel-regression.md
      - functional-modes.md
  - In practice:
      - files.md
      - molecules.md
      - command-line.md
      - plots.md
      - saving.md
      - clusters.md
      - drop-in-deeptime.md
      - drop-in-sklearn.md
      - datasets.md
  - Evidence:
      - benchmarks.md
      - accuracy.md
  - reference.md
  - architecture.md

# Renders equations as MathML when the site is built.
markdown_extensions: ["l2m4m:LaTeX2MathMLExtension"]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            filters: ["!^_"]
            # The regressors fill in their docstrings on import.
            force_inspection: true
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn
