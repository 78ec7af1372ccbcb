"""Writing down the device that `device` in params.yaml means on this machine, so that DVC sees it change."""

from pipeline.stage import DEVICE, param, run_stage
from ssol.devices import choose_device
from ssol.files import write_text


def device() -> None:
    found = choose_device(param("device"))
    DEVICE.parent.mkdir(exist_ok=True)
    write_text(DEVICE, f"{found}\n")
    print(f"The stages run on: {found}")


if __name__ == "__main__":
    run_stage(device)
