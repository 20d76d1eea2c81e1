"""Names the functional groups of a molecule."""

from rdkit import Chem

_GROUPS = {
    name: Chem.MolFromSmarts(smarts)
    for name, smarts in {
        "alkene": "[CX3]=[CX3]",
        "alkyne": "C#C",
        "aromatic carbocycle": "c1ccccc1",
        "heteroaromatic": "[a;!c]",
        "alcohol": "[OX2H][CX4]",
        "phenol": "[OX2H]c",
        "ether": "[OX2;A]([#6;!$(C=O)])[#6;!$(C=O)]",
        "aldehyde": "[CX3;H2,$([CH1][#6])]=O",
        "ketone": "[#6][CX3](=O)[#6]",
        "carboxylic acid": "[CX3](=O)[OX2H]",
        "ester": "[CX3](=O)[OX2][#6]",
        "amide": "[#6X3](=O)[#7X3]",
        "alkyl amine": "[NX3;!$(N~[!#1;!$([CX4])])][CX4]",
        "aryl amine": "[NX3;!$(N~[O,S]);!$(NC=O)]c",
        "nitrile": "C#N",
        "nitro": "[NX3](=O)[OX1]",
        "thiol or sulfide": "[SX2]",
        "sulfoxide or sulfonyl": "[#16]~[OX1]",
        "phosphorus": "[#15]",
        "fluoride": "F",
        "chloride": "Cl",
        "bromide": "Br",
        "iodide": "I",
    }.items()
}


def functional_groups(molecule: Chem.Mol) -> list[str]:
    """Returns all that a molecule has, or else ``alkane`` or ``other``."""
    found = [name for name, pattern in _GROUPS.items() if molecule.HasSubstructMatch(pattern)]
    is_hydrocarbon = all(atom.GetAtomicNum() in (1, 6) for atom in molecule.GetAtoms())
    return found or ["alkane" if is_hydrocarbon else "other"]
