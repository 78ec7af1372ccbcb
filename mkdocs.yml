site_name: ssol
site_dir: build/site
use_directory_urls: false  # so that the site opens from a folder
theme: {name: readthedocs, highlightjs: false}  # its highlighter would come from the internet
extra_css: [site/tables.css]
exclude_docs: "site/*.py\n__pycache__"
hooks: [docs/site/pages.py]
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options: {show_root_heading: true, show_source: false, show_if_no_docstring: true, inherited_members: true,
                    show_signature_annotations: true, members_order: source, docstring_style: null, filters: ["!^_"]}
nav:
  - index.md
  - examples.md
  - Guides: [tables.md, forecasting.md, covariates.md, questions.md, outputs.md, backtest.md, imputation.md, anomalies.md,
             other-forecasters.md, many-items.md, operations.md]
  - How it works: [method.md, accuracy.md, speed.md]
  - Reference: [flags.md, reference.md, glossary.md, stored-formats.md]
  - Developing: [pipeline.md, development.md]
  - Appendices: [suite.md, peers.md, results.md, measurements.md]
