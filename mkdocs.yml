# The manual as a site: `make docs`. It must load nothing from the network, so it uses no web font and no CDN.
site_name: permlab
site_description: Learn, see and diagnose how neural networks depend on the order of their input
site_dir: build/site
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/hexagon-multiple-outline
  palette:
    primary: black
    accent: blue
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
    - toc.integrate

extra_css:
  - assets/site.css

extra_javascript:
  - assets/atlas.js
  - assets/live.js

extra:
  # The logo would lead to the folder, which is no page when the site is opened as a file.
  homepage: index.html
  # Without a script of this name, the offline plugin would load one from a CDN.
  polyfills:
    - assets/iframe-worker.js

hooks:
  - tools/site_hooks.py

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [lib]
          options:
            docstring_style: google
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            filters: ["!^_"]
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

markdown_extensions:
  - admonition
  - pymdownx.arithmatex:
      generic: true
      block_syntax: [dollar]
      inline_syntax: [dollar]
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # The same anchors as on GitHub, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Learn:
      - Welcome: index.md
      - installing.md
      - getting-started.md
      - course.md
      - teaching.md
      - platforms.md
      - glossary.md
  - Use:
      - dashboard.md
      - audit.md
      - rotations.md
      - expressivity.md
      - lists.md
      - language.md
      - data.md
      - watch.md
      - own-module.md
      - training.md
      - diagnosis.md
      - janossy.md
      - birkhoff.md
      - sorting.md
      - sweeps.md
      - runs.md
      - share.md
  - Reference:
      # tools/site_hooks.py adds a page for each topic after this one, from the docstrings.
      - Overview: reference.md
      - inputs.md
      - audit-method.md
      - formats.md
      - repairs.md
      - penalty.md
      - distortion.md
      - retrieval.md
      - chat.md
      - cache.md
      - questions.md
      - commands.md
      - limits.md
      - data-sets.md
      - changelog.md
      - extending.md
      - development.md
  - Evidence:
      - results.md
      - atlas.md
      - speed.md
      - measured.md
      - mathematics.md
