from pipeline.report import ablations, checks, costs, forecasting, imputation, references
from pipeline.report.page import PAGE, PICTURES, Results
from pipeline.results import read_result, result_paths
from pipeline.stage import param, run_stage
from ssol.files import write_text


def report() -> None:
    results = Results([read_result(path) for path in result_paths()])
    PICTURES.mkdir(parents=True, exist_ok=True)
    blocks = [
        "# Results",
        "<!-- Written by the stage `report` from metrics/. Edits here are lost. -->",
        f"`dvc repro` makes this page, at the budget `{param('budget')}`. {costs.provenance(results)} "
        "[The pipeline](pipeline.md) gives the protocol and defines the metrics. Bands claim to cover 0.9. Only what "
        "is marked as published comes from elsewhere.",
        "[Forecasting](#forecasting) · [Imputation](#imputation) · [Ablations](#ablations) · [Checks](#checks) · "
        "[Multi-step models](#multi-step-diffusion-models) · [Wide tables](#wide-tables) · [Cost](#cost)",
    ]
    for part in (forecasting, imputation, ablations, checks, references):
        blocks += part.section(results)
    blocks += [*costs.wide_tables(), *costs.section(results)]
    write_text(PAGE, "\n\n".join(blocks) + "\n")
    print(f"Wrote {PAGE} from {len(results.all())} results")


if __name__ == "__main__":
    run_stage(report)
