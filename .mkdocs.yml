site_name: gamkit
site_description: Generalized additive models with any smoother

nav:
  - index.md
  - tutorial.md
  - Models:
      - formulas.md
      - families.md
      - distributions.md
      - centiles.md
      - smooth-terms.md
      - repeated-measures.md
      - dependent-rows.md
      - surfaces.md
      - survival.md
      - quantiles.md
      - smoothers.md
      - own-smoother.md
      - own-family.md
      - selection.md
  - Results:
      - summary.md
      - prediction.md
      - averages.md
      - robust-errors.md
      - plots.md
  - In use:
      - large-data.md
      - saving.md
      - scikit-learn.md
      - pipeline.md
      - insurance.md
      - sql.md
      - coming-from.md
  - Methods:
      - methods.md
      - methods/grid.md
      - methods/fitting.md
      - methods/smoothness.md
      - methods/adapting.md
      - methods/random-effects.md
      - methods/many-levels.md
      - methods/bands.md
      - methods/tests.md
  - Reference:
      - performance.md
      - validation.md
      - limits.md
      - api.md
      - contributing.md
      - changelog.md

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            filters: ["!^_"]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
