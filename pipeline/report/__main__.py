from pathlib import Path

from pipeline.report import ablations, checks, costs, forecasting, imputation, references
from pipeline.report.page import PAGE, PICTURES, Results
from pipeline.results import read_result, result_paths
from pipeline.stage import param, run_stage
from ssol.files import write_text

_PROTOCOL = Path(__file__).with_name("protocol.md")


def report() -> None:
    results = Results([read_result(path) for path in result_paths()])
    PICTURES.mkdir(parents=True, exist_ok=True)
    blocks = [
        "# Appendix: the paper's tables",
        "<!-- Written by the stage `report` from metrics/. Edits here are lost. -->",
        f"`dvc repro` makes this page, at the budget `{param('budget')}`. {costs.provenance(results)} "
        "Coverage is that of the 90% prediction interval, and [the protocol](#protocol) defines the other scores. Only "
        "what is marked as published comes from elsewhere.",
    ]
    for part in (forecasting, imputation, ablations, checks, references):
        blocks += part.section(results)
    blocks += [*costs.wide_tables(), *costs.section(results), _PROTOCOL.read_text("utf-8").strip()]
    write_text(PAGE, "\n\n".join(blocks) + "\n")
    print(f"Wrote {PAGE} from {len(results.all())} results")


if __name__ == "__main__":
    run_stage(report)
