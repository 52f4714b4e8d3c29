"""import-linter holds the order of the packages. This holds their size."""

from tests.support.paths import ROOT


def test_no_package_has_more_than_20_siblings():
    packages = [
        init.parent for top in ("scheduler", "controlplane", "dashboard") for init in (ROOT / top).rglob("__init__.py")
    ]
    siblings = {
        str(package.relative_to(ROOT)): len([*package.glob("[!_]*.py"), *package.glob("*/__init__.py")])
        for package in packages
        if package.name != "migrations"
    }

    assert siblings["scheduler"] > 5
    assert {package: count for package, count in siblings.items() if count > 20} == {}
