"""The dashboard's Audit page searches the atlas."""

from streamlit.testing.v1 import AppTest

from permlab import bundled


def test_the_atlas_is_searched_by_every_word(monkeypatch):
    monkeypatch.syspath_prepend(bundled("dashboard"))

    def searched(words):
        app = AppTest.from_string("from views import audit\naudit.show()", default_timeout=120)
        app.query_params.update(view="Atlas", search=words)
        assert not app.run().exception
        return app

    table = searched("sortaggregation PyG").dataframe[0].value
    assert table[["Model", "Verdict"]].to_numpy().tolist() == [["SortAggregation", "ties"]]
    nothing = searched("sortaggregation transformers")
    assert not nothing.dataframe and "No row" in nothing.info[0].value
