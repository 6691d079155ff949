site_name: talweg
site_description: Gradient-descent optimizers, each written once
strict: true
use_directory_urls: false # so that the links also work from a folder on disk
extra_css: [style.css]
hooks: [docs/hooks/generated.py]
exclude_docs: hooks/
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
nav:
  - Home: index.md
  - Guides:
      - minimize.md
      - torch.md
      - figures.md
      - own-rule.md
      - choosing.md
  - Tutorials:
      - tutorials/adamax.md
      - tutorials/tour.md
  - Tools:
      - command-line.md
      - workbook.md
      - explore.md
      - sweeps.md
  - Reference:
      - reference.md
      - formulas.md
      - checkpoints.md
      - limits.md
      - benchmarks.md
      - architecture.md
