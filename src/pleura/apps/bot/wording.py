"""All that the bot says, in each language."""

from collections.abc import Mapping
from dataclasses import dataclass

from pleura.models.card import NOTICE


@dataclass(frozen=True, kw_only=True)
class Words:
    """Every sentence that the bot says, in one language."""

    code: str
    notice: str
    help: str
    about: str
    caption_help: str
    headlines: Mapping[str, str]
    """By status."""
    terms: Mapping[str, str]
    """For modalities and the three ages."""
    hints: Mapping[str, str]
    """By clinical kind."""
    file: str
    reason: str
    values: str
    scope: str
    unknown: str
    key: str
    signs_key: str
    animation: str
    as_file: str
    gif: str
    too_large: str
    busy: str
    not_fetched: str
    failed: str
    stopped: str
    question: str
    choices: str
    which_scan: str
    closed: str
    expired: str
    cancelled: str
    nothing_open: str
    edited: str


ENGLISH = Words(
    code="en",
    notice=NOTICE,
    help="Send a scan as a file (attach, then File), of up to {megabytes} MB. It passes through "
    "Telegram, so remove the patient's name first.\n"
    "/cancel drops the scans that wait for values. /pt fala português.",
    about="Model: {modality}. Classes: {classes}. Trained on {patients} patients.",
    caption_help="I will ask for clinical values. Or write them in the file's caption: {example}",
    headlines={
        "ok": "RESULT: {answer}",
        "uncertain": "UNCERTAIN, leaning to {answer}",
        "refused": "REFUSED: no result for this scan",
        "error": "ERROR: no result for this scan",
    },
    terms={"xray": "chest X-ray", "ct": "CT"},
    hints={
        "number": "A number, without its unit.",
        "weeks": "Weeks and days, such as 32+4.",
        "category": "A word.",
    },
    file="File: {name}",
    reason="Note: {reason}",
    values="Values: {values}",
    scope="About the model: {scope}",
    unknown="unknown",
    key="Orange and outlined: for {answer}. Blue and hatched: for {rival}. This is what the model "
    "used, which is not always disease.",
    signs_key="Beside it: the ultrasound signs, which can be wrong.",
    animation="Telegram passed this clip on as an animation. If it was recompressed on the way, "
    "the answer may differ from the original's.",
    as_file="Telegram recompresses photos and videos, which changes the texture that the model "
    "reads. Please send the original as a file (attach, then File).",
    gif="Telegram converts GIFs, which changes the texture that the model reads. Please send the "
    "original as a file, in DICOM or MP4, or with its name changed to end in .bin.",
    too_large="This file is over the limit of {megabytes} MB. Export a shorter clip.",
    busy="Busy: {count} of your scans are still waiting. Send this one again after their answers.",
    not_fetched="I could not fetch this file from Telegram. Please send it again.",
    failed="Something went wrong on my side, and there is no result. Please tell the operator.",
    stopped="The bot was stopped before it answered this scan. Please send it again later.",
    question="{file}\nWhat is {name}? {hint}\nReply to this message with the value, “unknown” or "
    "/cancel.",
    choices="One of: {choices}.",
    which_scan="I cannot be sure which scan that is for, so I did not use it. Use Reply on the "
    "question about that scan.",
    closed="That is not an open question, so I did not use your reply. To change a value, send "
    "the scan again.",
    expired="The values for this scan did not come in time. Please send it again.",
    cancelled="Cancelled.",
    nothing_open="There is no open question to cancel.",
    edited="I do not read edits. To change a value, reply to its question, or send the scan again.",
)

PORTUGUESE = Words(
    code="pt",
    notice="Somente para pesquisa. O Pleura não é um dispositivo médico, e seu resultado não é "
    "um diagnóstico.",
    help="Envie um exame como arquivo (anexar, depois Arquivo), de até {megabytes} MB. Ele passa "
    "pelo Telegram, por isso remova antes o nome do paciente.\n"
    "/cancel descarta os exames que aguardam valores. /en speaks English.",
    about="Modelo: {modality}. Classes: {classes}. Treinado com {patients} pacientes.",
    caption_help="Vou pedir os dados clínicos. Ou escreva-os na legenda do arquivo: {example}",
    headlines={
        "ok": "RESULTADO: {answer}",
        "uncertain": "INCERTO, com tendência a {answer}",
        "refused": "RECUSADO: sem resultado para este exame",
        "error": "ERRO: sem resultado para este exame",
    },
    terms={
        "ultrasound": "ultrassom",
        "xray": "radiografia de tórax",
        "ct": "tomografia",
        "other": "outro",
        "gestational_age": "idade gestacional",
        "corrected_age": "idade corrigida",
        "day_of_life": "dias de vida",
    },
    hints={
        "number": "Um número, sem a unidade.",
        "weeks": "Semanas e dias, como 32+4.",
        "category": "Uma palavra.",
    },
    file="Arquivo: {name}",
    reason="Observação: {reason}",
    values="Valores: {values}",
    scope="Sobre o modelo: {scope}",
    unknown="desconhecido",
    key="Laranja com contorno: a favor de {answer}. Azul hachurado: a favor de {rival}. Isto é o "
    "que o modelo usou, e nem sempre é doença.",
    signs_key="Ao lado: os sinais de ultrassom, que podem estar errados.",
    animation="O Telegram entregou este vídeo como animação. Se ele foi recomprimido no caminho, "
    "a resposta pode diferir da do original.",
    as_file="O Telegram recomprime fotos e vídeos, o que altera a textura que o modelo lê. Por "
    "favor, envie o original como arquivo (anexar, depois Arquivo).",
    gif="O Telegram converte GIFs, o que altera a textura que o modelo lê. Por favor, envie o "
    "original como arquivo, em DICOM ou MP4, ou com o nome alterado para terminar em .bin.",
    too_large="Este arquivo passa do limite de {megabytes} MB. Exporte um vídeo mais curto.",
    busy="Ocupado: {count} dos seus exames ainda aguardam. Envie este de novo após as respostas.",
    not_fetched="Não consegui baixar este arquivo do Telegram. Por favor, envie-o de novo.",
    failed="Algo deu errado do meu lado, e não há resultado. Por favor, avise o operador.",
    stopped="O bot foi parado antes de responder a este exame. Envie-o de novo mais tarde.",
    question="{file}\nQual é o valor de {name}? {hint}\nResponda a esta mensagem com o valor, "
    "“desconhecido” ou /cancel.",
    choices="Uma das opções: {choices}.",
    which_scan="Não sei ao certo a qual exame isso se refere, então não usei o valor. Use "
    "Responder na pergunta sobre esse exame.",
    closed="Essa não é uma pergunta em aberto, então não usei sua resposta. Para mudar um valor, "
    "envie o exame de novo.",
    expired="Os valores deste exame não chegaram a tempo. Por favor, envie-o de novo.",
    cancelled="Cancelado.",
    nothing_open="Não há pergunta em aberto para cancelar.",
    edited="Não leio edições. Para mudar um valor, responda à pergunta ou envie o exame de novo.",
)

LANGUAGES = {words.code: words for words in (ENGLISH, PORTUGUESE)}
