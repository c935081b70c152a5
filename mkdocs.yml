# `make docs` builds the manual into build/site. Neither the build nor the site uses the network.
site_name: nextstop
site_description: Trained recommenders, a fair comparison and top-k lists from a log of check-ins
site_dir: build/site
use_directory_urls: false  # so that the links also work from the disk

nav:
  - Overview: index.md
  - Guides:
      - guides/log-to-server.md
      - guides/sampler-to-paper.md
      - guides/production.md
  - Data:
      - data.md
      - sources.md
  - Models:
      - models.md
      - samplers.md
      - habit.md
      - two-domains.md
      - behaviours.md
      - cold-start.md
      - graphs.md
      - extending.md
  - Experiments:
      - protocol.md
      - running.md
      - report.md
      - studies.md
      - tuning.md
  - Serving:
      - recommending.md
      - champion.md
      - server.md
      - live-events.md
      - deployment.md
  - Measurements:
      - results.md
      - claims.md
      - performance.md
  - Reference:
      - reference.md
      - python.md
      - architecture.md
      - changelog.md
  - API reference:
      - api/index.md
      - api/assets.md
      - api/pipelines.md
      - api/server.md
      - api/models.md

# With --strict, each of these warnings fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  icon:
    logo: material/map-marker-path
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's anchors, so that a link works both there and here.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/types]  # where `make docs` lays the four packages out as nextstop.*
          options:
            allow_inspection: false
            heading_level: 3
            inherited_members: true
            line_length: 76
            members: false  # a page names the public ones
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true
