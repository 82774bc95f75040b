"""Commands that fetch and check datasets, and audit a protocol's split."""

from typing import Annotated, Unpack

import typer

from bearingbench.base.errors import UserError
from bearingbench.cli.app import DataDir, app, command
from bearingbench.running.options import DataOptions

data_app = typer.Typer(help="Download a public dataset, or check your copy of one.", no_args_is_help=True)
app.add_typer(data_app, name="data")

DatasetName = Annotated[
    str, typer.Argument(metavar="DATASET", help="A dataset, or a protocol for only the files that it needs.")
]


@data_app.command()
def fetch(dataset: DatasetName, data: DataDir = None) -> None:
    """Download the files that the protocols need. Those that the copy has are skipped."""
    from bearingbench.protocols.datasets import check as checking
    from bearingbench.protocols.datasets import fetch as fetching

    for public in checking.public_datasets(dataset, data):
        print(f"{public.title}\nTerms: {public.terms}\nCite: {public.citation}", flush=True)
        if public.build and public.store:
            public.build()
            print(f"All its recordings are in {public.store.parent}")
    for copy in checking.needed_copies(dataset, data):
        recordings = f"{len(copy.specs):,} recordings of {copy.dataset.name}"
        if wanted := [finding.spec for finding in checking.check(copy) if not finding.usable]:
            print(f"Fetching {len(wanted):,} of {recordings} into {copy.folder}", flush=True)
            fetching.fetch(copy.dataset, wanted, copy.folder)
        print(f"All {recordings} are in {copy.folder}")


@data_app.command()
def check(dataset: DatasetName, data: DataDir = None) -> None:
    """Report on a copy, flat, nested or renamed. The exit status is 2 if a file is missing or bad."""
    from bearingbench.base.wording import first_problems, listed
    from bearingbench.protocols.datasets import check as checking

    notes = {
        "verified": "with the published checksum",
        "unverified": "usable, but no published checksum vouches for them",
        "missing": "missing",
        "bad": "unusable",
    }
    for public in checking.public_datasets(dataset, data):
        if public.store and not public.store.is_file():
            raise UserError(f"{public.store.parent} is missing. Run 'bearingbench data fetch {dataset}'.")
        if public.store:
            print(f"{public.title}, in {public.store.parent}\n  built by bearing-datasets")
    findings: dict[tuple[str, str], checking.Finding] = {}
    homepages = {}
    for copy in checking.needed_copies(dataset, data):
        print(f"{copy.dataset.title}, in {copy.folder}")
        own = checking.check(copy)
        for state, note in notes.items():
            if names := [finding.spec.name for finding in own if finding.state == state]:
                print(f"  {len(names):,} {note}" + ("" if state == "verified" else f": {listed(names, 40)}"))
        findings |= {(copy.dataset.name, finding.spec.name): finding for finding in own}
        homepages[copy.dataset.name] = copy.dataset.homepage
    unusable = {key: finding for key, finding in findings.items() if not finding.usable}
    for protocol, needed in checking.needs(set(homepages)).items():
        if needed <= findings.keys():
            lacking = len(needed & unusable.keys())
            print(f"{protocol}: " + (f"lacks {lacking:,} of {len(needed):,}" if lacking else "ready"))
    if unusable:
        problems = [finding.problem for finding in unusable.values() if finding.problem]
        places = " and ".join(dict.fromkeys(homepages[name] for name, _ in unusable))
        raise UserError(
            f"The copy is incomplete. Run 'bearingbench data fetch {dataset}', or take the files from "
            f"{places}.\n  {first_problems(problems)}".rstrip()
        )


@command
def audit(
    protocol: Annotated[
        str, typer.Argument(metavar="PROTOCOL", help="A name, TOML file or manifest.")
    ] = "demo",
    **settings: Unpack[DataOptions],
) -> None:
    """Measure what a protocol's split leaks. The exit status is 2 if that refutes what it claims."""
    from bearingbench.api import data as api

    audited = api.audit(protocol, **settings)
    print(audited, flush=True)
    audited.require_claims()
