"""A wheel and a git URL install outside the checkout, and `ssol demo` runs on the declared dependencies alone.

Nothing is downloaded: the new environment gets links to those packages of this one, and to no others.
"""

import os
import shutil
import subprocess
import sysconfig
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.system

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))


def run(*command, cwd, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_packages(requirements, folder):
    """Link these distributions, and all that they require, into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    waiting, done = [Requirement(text) for text in requirements], set()
    while waiting:
        wanted = waiting.pop()
        package = distribution(wanted.name)
        if (key := (package.name, frozenset(wanted.extras))) in done:
            continue
        done.add(key)
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(package.locate_file(name))
        for need in map(Requirement, package.requires or ()):
            if need.marker is None or any(need.marker.evaluate({"extra": extra}) for extra in ("", *wanted.extras)):
                waiting.append(need)


def repository_in(folder):
    """What git would track of the package, whether or not it is committed yet."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for file in (ROOT / "pyproject.toml", ROOT / "README.md", ROOT / ".gitignore", *ROOT.glob("LICENSE*")):
        shutil.copy(file, folder)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m Package"):
        run("git", *command.split(), cwd=folder, GIT_CONFIG_GLOBAL=os.devnull)
    return folder


@pytest.fixture(scope="module")
def environments(tmp_path_factory):
    """One that was installed from a wheel, and one from a git URL."""
    folder = tmp_path_factory.mktemp("install")
    repository, builder = repository_in(folder / "repository"), folder / "builder"
    link_packages(["pip", *PROJECT["build-system"]["requires"]], builder)
    for source in ("wheel", "git"):
        venv.create(folder / source, symlinks=True)
        link_packages(PROJECT["project"]["dependencies"], packages_of(folder / source))

    def pip(source, command, *arguments):
        offline = "--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"
        words = "-m", "pip", "--isolated", command, *offline, *arguments
        run(folder / source / "bin" / "python", *words, cwd=folder, PYTHONPATH=str(builder))

    pip("wheel", "wheel", "--no-deps", repository)
    pip("wheel", "install", next(folder.glob("ssol-*.whl")))
    pip("git", "install", "--no-compile", f"git+{repository.as_uri()}")
    shutil.rmtree(repository)
    return folder / "wheel", folder / "git"


def packages_of(environment):
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def test_a_git_url_installs_what_the_wheel_does(environments, tmp_path):
    def installed(environment):
        root = packages_of(environment)
        files = (path for path in (root / "ssol").rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(root): path.read_bytes() for path in files}

    wheel, git = environments
    assert installed(git) == installed(wheel) != {}
    assert "forecast" in run(git / "bin" / "ssol", "--help", cwd=tmp_path)


def test_the_demo_runs_without_the_pipelines_tools(environments, tmp_path):
    environment = environments[0]
    python, packages = environment / "bin" / "python", packages_of(environment)
    code = "import importlib.util as u; print(*(n for n in ('dvc', 'prefect', 'mlflow', 'ssol') if u.find_spec(n)))"
    assert run(python, "-c", code, cwd=tmp_path).split() == ["ssol"] and (packages / "ssol/py.typed").exists()
    printed = run(environment / "bin" / "ssol", "demo", "--effort", "0.01", "--samples", "10", cwd=tmp_path)
    assert "seasonal naive" in printed and printed.splitlines()[-1].split()[0] == "ssol-demo/report.html"
    assert "dew_point" in (tmp_path / "ssol-demo/report.html").read_text(encoding="utf-8")
    assert (tmp_path / "ssol-demo/forecast.png").read_bytes().startswith(b"\x89PNG")
    again = run(
        python, "-m", "ssol", "forecast", "greensboro.csv", "--model=model", "--samples=10", cwd=tmp_path / "ssol-demo"
    )
    assert again == (tmp_path / "ssol-demo/forecast.csv").read_text()
