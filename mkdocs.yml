site_name: partwise
site_description: Turn a folder of labelled images into a classifier that shows its reasons.

nav:
  - Getting started:
      - index.md
      - start/install.md
      - start/species.md
      - start/line.md
      - start/slides.md
      - start/reading.md
      - start/notebook.md
  - Guides:
      - Train:
          - guides/data.md
          - guides/training.md
          - guides/labels.md
          - guides/masks.md
          - guides/roi.md
      - Inspect parts:
          - guides/inspection.md
          - guides/threshold.md
      - Read large images:
          - guides/large-images.md
          - guides/regions.md
      - Check a model:
          - guides/abstaining.md
          - guides/audit.md
          - guides/drift.md
      - Improve a model:
          - guides/review.md
          - guides/editing.md
      - Deploy:
          - guides/serving.md
          - guides/export.md
      - Go further:
          - guides/python.md
          - guides/concepts.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - reference/settings.md
      - reference/outputs.md
      - reference/checks.md
      - reference/data.md
      - reference/images.md
      - reference/models.md
      - reference/onnx.md
      - reference/backbones.md
      - reference/systems.md
      - reference/results.md
      - reference/glossary.md
      - changelog.md
  - How it works:
      - how-it-works/reasons.md
      - how-it-works/views.md
      - how-it-works/confidence.md
      - how-it-works/inspection.md
      - how-it-works/large-images.md
      - how-it-works/engine.md
      - how-it-works/cbc.md
      - how-it-works/icaps.md
      - how-it-works/papers.md

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [tools/site/hooks.py]
watch: [CHANGELOG.md, src, tools/site]

theme:
  name: material
  custom_dir: tools/site/theme
  font: false  # The system's fonts, which need no network.
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue grey
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue grey
extra_css: [assets/site.css]
extra:
  polyfills: [assets/iframe-worker.js]  # Or else the offline plugin would fetch one from a CDN.

markdown_extensions:
  - attr_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 4
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search:
      separator: '[\s\-.,:=()\[\]]+'
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/site/page_links.py]
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            filters: ["!^_", "!^(is_about|named_as)$"]
            heading_level: 3
            line_length: 10000  # A signature wraps as text does.
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
