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
  - Worked examples: [example.md, stock.md, year-end.md, day-ahead.md]
  - Guides: [tables.md, covariates.md, bounds.md, questions.md, totals.md, explain.md, backtest.md, anomalies.md, imputation.md,
             sharing.md, other-forecasters.md, operations.md]
  - Reference: [commands.md, flags.md, python.md, reference.md, glossary.md]
  - Evidence: [method.md, accuracy.md, suite.md, pipeline.md, results.md, benchmarks.md, speed.md]
  - development.md
