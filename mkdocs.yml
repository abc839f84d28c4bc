# `mkdocs build` writes the manual to build/site, and `mkdocs serve` shows it with search.
site_name: gym-features
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site can be read from its files
watch: [README.md, gym_features]

nav:
  - Home: index.md
  - Start here:
      - tutorial-student.md
      - tutorial-engineer.md
      - choosing.md
  - Train and deploy:
      - training.md
      - evaluating.md
      - export.md
  - Agents:
      - codings.md
      - agents.md
      - planning.md
      - replay.md
      - sb3.md
      - imitation.md
  - Environments:
      - environments.md
      - driving.md
  - Extend:
      - own-algorithm.md
      - own-environment.md
      - architecture.md
  - Measure:
      - experiments.md
      - reproductions.md
      - comparison.md
      - benchmarks.md
  - Reference:  # tools/manual/reference.py writes all but the first
      - reference.md
      - reference/gf.md
      - reference/agents.md
      - reference/coders.md
      - reference/vector.md
      - reference/rules.md
      - reference/envs.md
      - reference/commands.md
not_in_nav: /files/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network; Pygments does the work
  navigation_depth: 2
extra_css: [style.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks:
  - tools/manual/outside_files.py
  - tools/manual/reference.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [tools/manual/docstrings.py]
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_labels: false
            show_source: false
            line_length: 88
