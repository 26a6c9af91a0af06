"""Pleura's reasons in Portuguese, clause by clause. One that is not here stays in English."""

import re

from pleura.apps.bot.wording import PORTUGUESE, Words

_UNLIKE = "a imagem difere dos exames com que o modelo aprendeu"
# `{}` is a name or a number, kept as it is. `[]` is a phrase that is itself translated.
_CLAUSES = {
    # Uncertain answers, and notes.
    "cannot rule out {}": "não é possível descartar {}",
    "few of the scans that the model learned from are like this": "poucos dos exames com que o "
    "modelo aprendeu se parecem com este",
    "decided by slices {}": "decidido pelos cortes {}",
    "filled in from the training patients: {}": "estimado pelos pacientes de treino: {}",
    # Refusals.
    "the picture is blank": "a imagem está em branco",
    "the picture is blank, or nearly": "a imagem está em branco, ou quase",
    "this looks like a colour photograph, not a scan": "parece uma foto colorida, não um exame",
    "this looks like text, noise or a pattern, not a scan": "parece texto, ruído ou um padrão, "
    "não um exame",
    "this looks like a document or a drawing, not a scan": "parece um documento ou um desenho, "
    "não um exame",
    "this does not look like ultrasound": "não parece um ultrassom",
    "this does not look like an upright chest X-ray with white bones": "não parece uma "
    "radiografia de tórax na orientação correta, com ossos brancos",
    "this does not look like a CT slice of the chest": "não parece uma tomografia de tórax",
    "this is unlike the scans that the model learned from, in its []": _UNLIKE + ", quanto a {}",
    "greys and texture": "tons de cinza e textura",
    "layout": "disposição",
    "outlines": "contornos",
    "this looks upside down beside the scans that the model learned from": "a imagem parece de "
    "cabeça para baixo em relação aos exames com que o modelo aprendeu",
    "this is ultrasound": "isto é um ultrassom",
    "this is an X-ray": "isto é uma radiografia",
    "this is CT": "isto é uma tomografia",
    "this is neither ultrasound, X-ray nor CT": "isto não é ultrassom, radiografia nem tomografia",
    "ultrasound is needed": "é necessário um ultrassom",
    "an X-ray is needed": "é necessária uma radiografia",
    "CT is needed": "é necessária uma tomografia",
    "no lung was found": "nenhum pulmão foi encontrado",
    "the [] lung would cover {} of the picture": "o pulmão {} cobriria {} da imagem",
    "right": "direito",
    "left": "esquerdo",
    "one lung would be {} times the size of the other": "um pulmão teria {} vezes o tamanho do "
    "outro",
    "the two lungs would not lie side by side": "os dois pulmões não ficariam lado a lado",
    "it may not be an upright frontal chest film": "talvez não seja uma radiografia frontal de "
    "tórax na orientação correta",
    "at {} by {} pixels, the picture is too small or narrow to show signs": "com {} por {} pixels, "
    "a imagem é pequena ou estreita demais para mostrar sinais",
    "at {} by {} pixels, the picture is too small or narrow to judge": "com {} por {} pixels, a "
    "imagem é pequena ou estreita demais para ser avaliada",
    # Files that cannot be read.
    "Pleura failed on this scan": "o Pleura falhou neste exame",
    "check that it is a whole scan, or export it again": "verifique se o exame está completo, ou "
    "exporte-o de novo",
    "the file is damaged, cut short or of an unusual kind": "o arquivo está danificado, "
    "incompleto ou é de um tipo incomum",
    "the file is empty": "o arquivo está vazio",
    "copy or export it again": "copie ou exporte-o de novo",
    "export it again": "exporte-o de novo",
    "this is not a picture or a video": "isto não é uma imagem nem um vídeo",
    "{} files cannot be read": "não é possível ler arquivos {}",
    "export the scan as {} or {}": "exporte o exame como {} ou {}",
    "the file holds sound but no video": "o arquivo tem som, mas não tem vídeo",
    "export the clip again": "exporte o vídeo de novo",
    "the file holds no video that can be read": "o arquivo não tem um vídeo legível",
    "export it as H.264 MP4": "exporte-o como MP4 H.264",
    "this DICOM file is not an image{}": "este arquivo DICOM não é uma imagem{}",
    "choose a scan": "escolha um exame",
    "this is a compressed file but not a NIfTI volume": "é um arquivo compactado, mas não um "
    "volume NIfTI",
    "unpack it first": "descompacte-o antes",
    # Clinical values.
    "{} is not a plain number": "{} não é um número simples",
    "leave out units and signs such as <": "omita unidades e sinais como <",
    "{} could be {} or {}": "{} pode ser {} ou {}",
    "write {}, or add a 0 after the decimals": "escreva {}, ou acrescente um 0 após os decimais",
    "{} is not an age in weeks, such as 32+4 or 32w4d": "{} não é uma idade em semanas, como 32+4",
    "{} has more than 6 days after the weeks": "{} tem mais de 6 dias após as semanas",
    "{} comes to {} [], outside {} to {}": "{} equivale a {} {}, fora do intervalo de {} a {}",
    "weeks": "semanas",
    "days": "dias",
    "{} is not one of the choices": "{} não é uma das opções",
    "{} is given twice": "{} aparece duas vezes",
}
_GAP = re.compile(r"\{\}|\[\]")
_PATTERNS = [
    (re.compile("(.*?)".join(map(re.escape, _GAP.split(english)))), _GAP.findall(english), ours)
    for english, ours in _CLAUSES.items()
]


def translated(reason: str, words: Words) -> str:
    return "; ".join(map(_clause, reason.split("; "))) if words is PORTUGUESE else reason


def _clause(english: str) -> str:
    for pattern, gaps, ours in _PATTERNS:
        if match := pattern.fullmatch(english):
            found = zip(gaps, match.groups(), strict=True)
            return ours.format(*(_clause(text) if gap == "[]" else text for gap, text in found))
    return english
