# ruff: noqa: RUF001
import gzip

import pytest

from manyleaf import InputError
from manyleaf.tables.files import preview, read_matrix
from tests.tables.saving import column_file, learn, matrix


def cities(names):
    return column_file(names.split(",") * 10)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", "Москва,Казань,Самара"),
        ("cp1250", "Łódź,Kraków,Gdańsk"),
        ("cp1250", "Łódź,Warszawa,Lublin"),
        ("cp1257", "Rīga,Liepāja,Šiauliai"),
        ("cp932", "アイス,コーラ"),
        *(("cp1252", names) for names in ("°C,°F,K", "½,¼,¾", "España,Italia,Francia")),
        ("gb18030", "北京,上海,广州"),
        ("cp949", "서울,부산,대구"),
        ("cp1253", "Αθήνα,Πάτρα,Λάρισα"),
        *(("cp1252", names) for names in ("Zürich,Genève,Bern", "Tromsø,Oslo", "España,Perú")),
        *(("cp1252", names) for names in ("crème,tea", "µg/m³,°C", "£a,£b", "“x”,it’s")),
    ],
)
def test_a_code_page_is_detected_and_named(encoding, names):
    content = cities(names).encode(encoding)
    for file in content, gzip.compress(content):
        schema, examples = learn(file)
        assert schema.features[0].categories == tuple(sorted(names.split(",")))
        assert f"read as {encoding};" in examples.notes.findings[0]
    assert preview(content).dialect.encoding == encoding
    assert f"read as {encoding};" in read_matrix(content, schema).findings[0]


def test_text_that_fits_several_is_refused_with_their_names():
    content = cities("Erdoğan,Türk,Şensoy").encode("cp1254")
    with pytest.raises(InputError, match=r"cp125[24], cp125[24].*set encoding"):
        learn(content)
    assert "Şensoy" in learn(content, encoding="cp1254")[0].features[0].categories


def test_letters_far_down_the_file_count():
    content = column_file(["café", *["tea"] * 20_000, "Łódź", "Gdańsk", "Wrocław"]).encode("cp1250")
    assert "Łódź" in learn(content)[0].features[0].categories


def test_a_model_remembers_the_code_page_for_a_file_too_short_to_tell():
    schema, _ = learn(cities("Москва,Казань,Уфа").encode("cp1251"))
    for encoding in "cp1251", "utf-8", "utf-16":
        assert matrix(column_file(["Уфа"]).encode(encoding), schema).item() == 2


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1250", "Toruń"), ("gbk", "女"), ("cp1252", "ñ")]
)
def test_a_models_own_words_settle_the_encoding(encoding, word):
    schema, _ = learn(cities(f"A,{word}"))
    assert matrix(column_file([word]).encode(encoding), schema).item() == 1


def test_a_model_that_was_trained_on_a_misread_file_reads_the_next_one_alike():
    content = cities("Москва,Казань,Самара").encode("cp1251")
    schema, examples = learn(content.decode("cp1252"))
    assert matrix(content, schema).tolist() == examples.features.tolist()
