"""An import-linter contract: from outside a folder, only its `__init__.py` may be imported."""

from importlinter import Contract, ContractCheck, fields, output


class FrontDoors(Contract):
    """It holds for every folder below `packages`, so a new folder needs no new rule."""

    packages = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        inside = {module for name in self.packages for module in graph.find_descendants(name)}
        trespasses = sorted(
            (importer, imported)
            for imported in inside
            for importer in graph.find_modules_that_directly_import(imported)
            if imported != door(importer, imported)
        )
        return ContractCheck(kept=not trespasses, metadata={"trespasses": trespasses})

    def render_broken_contract(self, check):
        for importer, imported in check.metadata["trespasses"]:
            output.print_error(f"{importer} imports {imported}.")
            output.print_error(f"  Import from {door(importer, imported)} instead.", bold=False)


def door(importer, imported):
    """The outermost folder that holds `imported` but not `importer`, or else `imported` itself.

    The doors of the four packages themselves are for users, and show only what is public. So
    one package may also go to the doors of another's folders.
    """
    path = imported.split(".")
    folders = (".".join(path[:depth]) for depth in range(3, len(path)))
    return next((each for each in folders if not f"{importer}.".startswith(f"{each}.")), imported)
