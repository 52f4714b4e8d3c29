"""`pumice crds`."""

import click
import yaml

from controlplane.cluster.crds import crd_manifests


@click.command()
def crds() -> None:
    """Print the CustomResourceDefinitions, for `kubectl create -f -`."""
    click.echo(yaml.safe_dump_all(crd_manifests(), sort_keys=False, explicit_start=True), nl=False)
