"""Reads users' molecules from SDF, MOL, PDB and SMILES files, and from SMILES strings."""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rdkit import Chem, rdBase

from openff_ml.errors import InputError
from openff_ml.pdb import parse_pdb
from openff_ml.tables import NAME_HEADING, filled_lines, smiles_column, split_cells, split_headings
from openff_ml.text_files import read_text

MAX_RECORDS = 1_000_000
MAX_ATOMS = 100_000
_MAX_SMILES_LENGTH = 100_000

_MOLFILES = (".sdf", ".sd", ".mol", ".mdl")
_TABLES = (".smi", ".smiles", ".ism", ".can", ".cxsmiles", ".txt", ".csv", ".tsv")
_SUFFIXES = (*_MOLFILES, ".pdb", *_TABLES)
# CXSMILES put an extension between bars after the SMILES, and it may hold commas.
_SMILES_THEN_NAME = re.compile(r'"?([^\s,;"]*(?: \|[^|]*\|)?)"?[\s,;]*(.*)')

Source = str | os.PathLike[str]


class TooManyError(InputError):
    """The input is over a run's limit. Unlike a bad file, that stops the whole run."""

    def __init__(self, source: Source, most: int) -> None:
        super().__init__(f"{source}: a run is limited to {most:,} molecules. Split the input.")


class Record(NamedTuple):
    """One entry of an input, not yet parsed, so that a bad one affects no other.

    Attributes:
        where: Its file, number and title, for messages.
        name: Its title, or else a name made from its place in the file.
        text: The molfile, PDB file or SMILES.
        parser: What turns the text into a molecule.
    """

    where: str
    name: str
    text: str
    parser: Callable[[str], Chem.Mol]

    def smiles(self) -> str:
        """Returns a SMILES, unchecked if the record is one already."""
        if self.parser is _parse_smiles:
            return self.text
        return canonical_smiles(self.molecule())

    def data_fields(self) -> str:
        """Returns the lines that follow the molecule in an SDF record."""
        is_molfile = self.parser is _parse_molfile
        return re.split(r"(?m)^M  END.*$", self.text)[-1].strip() if is_molfile else ""

    def molecule(self, max_atoms: int = MAX_ATOMS, *, keep_isotopes: bool = False) -> Chem.Mol:
        """Returns the molecule, with any missing hydrogens added after its other atoms.

        Raises:
            InputError: With the cause alone; the caller adds `where`.
        """
        molecule = self.parser(self.text)
        _check_size(molecule, max_atoms)
        with rdBase.BlockLogs():
            problems = Chem.DetectChemistryProblems(molecule)
        for problem in problems:
            if problem.GetType() == "AtomValenceException":
                atom = molecule.GetAtomWithIdx(problem.GetAtomIdx())
                raise InputError(
                    f"atom {atom.GetIdx() + 1} ({atom.GetSymbol()}) has too many bonds for a "
                    f"formal charge of {atom.GetFormalCharge()}. Correct the bonds or the charge."
                )
            raise InputError(
                "its aromatic bonds cannot be written as single and double ones. An aromatic "
                "nitrogen may lack its hydrogen or its charge."
            )
        for bond in bonds_of(molecule):
            if bond.GetBondType().name not in ("SINGLE", "DOUBLE", "TRIPLE", "AROMATIC"):
                first, second = bond.GetBeginAtomIdx() + 1, bond.GetEndAtomIdx() + 1
                raise InputError(f"the bond of atoms {first} and {second} has no ordinary order.")
        Chem.SanitizeMol(molecule)
        Chem.AssignStereochemistry(molecule, cleanIt=True, force=True)
        for atom in map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())):
            atom.SetAtomMapNum(0)
            if not keep_isotopes:
                atom.SetIsotope(0)
        molecule = Chem.AddHs(molecule, addCoords=True)
        _check_size(molecule, max_atoms)
        return molecule

    def single_molecule(self, max_atoms: int) -> Chem.Mol:
        """Returns the same, but refuses a record of several pieces."""
        molecule = self.molecule(max_atoms)
        if (n_pieces := len(Chem.GetMolFrags(molecule))) > 1:
            raise InputError(
                f"it has {n_pieces} separate pieces, as a salt or a mixture has. Remove the "
                "others, or give each its own record."
            )
        return molecule


def read_records(source: Source, most: int = MAX_RECORDS) -> list[Record]:
    """Splits a file, which may be gzipped, into records. A string that is no file is one SMILES.

    Raises:
        InputError: If the source as a whole cannot be used.
        TooManyError: As soon as there are more records than the most.
    """
    path = Path(source)
    plain = Path(path.name.lower().removesuffix(".gz"))
    if not os.path.exists(path):
        # A SMILES may hold dots and slashes, but ends in none of these.
        is_file_name = plain.suffix in (*_SUFFIXES, ".mol2")
        if is_file_name or not isinstance(source, str):
            raise InputError(f"{source}: no such file.")
        smiles, name = _split_line(source)
        try:
            _parse_smiles(smiles)
        except InputError as error:
            raise InputError(f"{_shorten(source)}: no such file, and {error}") from None
        return [Record(f"SMILES {_shorten(source)}", name or smiles, smiles, _parse_smiles)]
    if path.is_dir():
        raise InputError(f"{source}: this is a folder. Name the files in it.")
    if plain.suffix == ".mol2":
        raise InputError(
            f"{source}: MOL2 holds no formal charges, and a wrong guess would be another molecule. "
            "Save it as SDF."
        )
    if plain.suffix not in _SUFFIXES:
        raise InputError(f"{source}: the name must end in one of {' '.join(_SUFFIXES)}, or .gz.")
    stem = path.name[: len(plain.stem)]
    if plain.suffix == ".pdb":
        return [Record(str(source), stem, read_text(path), parse_pdb)]

    lines = read_text(path).split("\n")
    is_molfile = plain.suffix in _MOLFILES
    entries = _split_molfiles(lines) if is_molfile else _split_table(path, lines)
    parser = _parse_molfile if is_molfile else _parse_smiles
    records = []
    for number, (line, title, text) in enumerate(entries, 1):
        if number > most:
            raise TooManyError(source, most)
        where = f"{source}, record {number}{f' ({_shorten(title)})' if title else ''}, line {line}"
        records.append(Record(where, title or f"{stem}_{number}", text, parser))
    if not records:
        raise InputError(f"{source}: the file is empty; it holds no molecules.")
    return records


def read_sources(
    sources: Source | Iterable[Source | Record], most: int = MAX_RECORDS
) -> tuple[list[Record], list[str]]:
    """Returns the records of all sources that can be used, and a message for each other one.

    Raises:
        InputError: If there are no records, or too many.
    """
    records, errors = [], []
    for source in [sources] if isinstance(sources, str | os.PathLike) else sources:
        try:
            records += [source] if isinstance(source, Record) else read_records(source, most)
        except TooManyError:
            raise
        except InputError as error:
            errors.append(str(error))
        if len(records) > most:
            raise TooManyError(source.where if isinstance(source, Record) else source, most)
    if not records:
        raise InputError("\n".join(errors) or "No molecules were given.")
    return records, errors


def canonical_smiles(molecule: Chem.Mol) -> str:
    """Returns the same SMILES however a molecule was ordered."""
    return str(Chem.MolToSmiles(Chem.RemoveHs(molecule)))


def smiles_record(smiles: str, where: str = "", name: str = "") -> Record:
    """Returns the record of a SMILES that no file of molecules holds."""
    return Record(where or smiles, name or smiles, smiles, _parse_smiles)


def from_smiles(smiles: str) -> Chem.Mol:
    """Returns a molecule with explicit hydrogens, in the order of its atom map if it has one."""
    return smiles_record(smiles).molecule()


def mapped_smiles(molecule: Chem.Mol) -> str:
    """Returns a SMILES from which `from_smiles` restores the order of the atoms."""
    mapped = Chem.Mol(molecule)
    for atom in mapped.GetAtoms():
        atom.SetAtomMapNum(atom.GetIdx() + 1)
    return str(Chem.MolToSmiles(mapped))


def is_undefined(stereo: Iterable[Chem.StereoInfo]) -> bool:
    """Says whether any of the results of ``FindPotentialStereo`` is left open."""
    return any(element.specified == Chem.StereoSpecified.Unspecified for element in stereo)


def bonds_of(molecule: Chem.Mol) -> Iterator[Chem.Bond]:
    """Lists bonds in linear time, which ``Mol.GetBonds`` does not."""
    for index in range(molecule.GetNumAtoms()):
        yield from (
            b for b in molecule.GetAtomWithIdx(index).GetBonds() if b.GetBeginAtomIdx() == index
        )


def _check_size(molecule: Chem.Mol, max_atoms: int) -> None:
    if not molecule.GetNumAtoms():
        raise InputError("it has no atoms.")
    if molecule.GetNumAtoms() > max_atoms:
        raise InputError(f"it is over the limit of {max_atoms:,} atoms, counting hydrogens.")


def _shorten(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


def _split_molfiles(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Yields the first line number, the title and the text of each record."""
    ends = [k for k, line in enumerate(lines) if line.strip() == "$$$$"]
    for start, end in zip([0] + [k + 1 for k in ends], [*ends, len(lines)], strict=True):
        block = lines[start:end]
        if not "".join(block).strip():
            continue
        # Any of the three header lines may be blank, so count back from the line after them.
        counts = next(
            (k for k, line in enumerate(block) if re.search(r"\d +[Vv][23]000\s*$", line)), 3
        )
        header = ["", "", "", *block[:counts]][-3:]
        body = "\n".join([*header, *block[counts:]])
        yield start + max(counts - 3, 0) + 1, header[0].strip(), body


def _split_table(path: Path, lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Yields the line number, the name and the SMILES of each record."""
    head, rest = filled_lines(lines)
    for position, (_, line) in enumerate(head):
        if _is_smiles(_split_line(line)[0]):
            break
        delimiter, headings = split_headings(line)
        smiles = smiles_column(path, headings)
        names = [k for k, text in enumerate(headings) if NAME_HEADING.fullmatch(text)]
        if smiles is None or (delimiter == " " and len(headings) > 1 and not names):
            continue
        head = head[position + 1 :]
        if delimiter == " " and smiles == 0:
            break
        for number, row in itertools.chain(head, rest):
            cells = split_cells(row, delimiter)
            if delimiter == " " and smiles == len(headings) - 1 and len(cells) > len(headings):
                cells = row.strip().rsplit(None, smiles)  # a name with spaces comes before it
            cells += [""] * len(headings)
            yield number, cells[names[0]] if names else "", cells[smiles]
        return
    for number, line in itertools.chain(head, rest):
        if not line.lstrip().startswith("#"):
            text, name = _split_line(line)
            yield number, name, text


def _split_line(line: str) -> tuple[str, str]:
    found = _SMILES_THEN_NAME.fullmatch(line.strip())
    return (found[1], found[2].split("\t")[0].strip('",; ')) if found else (line, "")


def _is_smiles(text: str) -> bool:
    try:
        return _parse_smiles(text) is not None
    except InputError:
        return False


def _parse_smiles(text: str) -> Chem.Mol:
    if not text:
        raise InputError("it has no SMILES.")
    if len(text) > _MAX_SMILES_LENGTH:
        raise InputError(f"its SMILES is over the limit of {_MAX_SMILES_LENGTH:,} characters.")
    options = Chem.SmilesParserParams()
    options.removeHs = options.sanitize = options.parseName = False
    with _rdkit_messages() as messages:
        # RDKit would stop at a character outside ASCII, and return the part before it.
        molecule = Chem.MolFromSmiles(text, options) if text.isascii() else None
    if molecule is None:
        cause = re.sub(
            r"SMILES Parse Error: | (while parsing|for input):.*", "", "".join(messages[:1])
        )
        cause = cause or ("it has a space in it" if text.isascii() else "it is not ASCII")
        raise InputError(f"{_shorten(text)!r} is not a valid SMILES: {cause}.")
    Chem.SetBondStereoFromDirections(molecule)
    tags = [atom.GetAtomMapNum() for atom in molecule.GetAtoms()]
    if tags and sorted(tags) == list(range(1, len(tags) + 1)):
        return Chem.RenumberAtoms(molecule, sorted(range(len(tags)), key=tags.__getitem__))
    return molecule


def _parse_molfile(text: str) -> Chem.Mol:
    n_ends = len(re.findall(r"^M  END", text, re.MULTILINE))
    if n_ends != 1:
        raise InputError(
            "it holds several molecules with no $$$$ line between them."
            if n_ends
            else "it has no 'M  END' line, so it is cut off or is not a molfile."
        )
    with _rdkit_messages() as messages:
        molecule = Chem.MolFromMolBlock(text, sanitize=False, removeHs=False)
    if molecule is None:
        raise InputError(f"it is not a valid molfile: {' '.join(messages[-1:])} of the record.")
    # Without sanitising, RDKit only marks the directions of bonds beside a double bond.
    Chem.SetBondStereoFromDirections(molecule)
    return molecule


@contextmanager
def _rdkit_messages() -> Iterator[list[str]]:
    """Collects what RDKit would print, which is its only account of why parsing failed."""
    messages: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        messages.append(re.sub(r"^\[.*?\] ", "", record.getMessage()).strip())
        return False

    logger = logging.getLogger("rdkit")
    logger.addFilter(keep)
    rdBase.LogToPythonLogger()
    try:
        yield messages
    finally:
        logger.removeFilter(keep)
