"""What `query --csv` prints, for a spreadsheet or for a program."""

import pytest

PIVOT = "PIVOT (SELECT unnest(['=cmd', '-5', '@x', 'plain']) AS name) ON name USING count(*)"


@pytest.mark.parametrize(
    ("sql", "escaped", "verbatim"),
    [
        (PIVOT, "-5,'=cmd,'@x,plain\n1,1,1,1\n", "-5,=cmd,@x,plain\n1,1,1,1\n"),
        ("SELECT '=a'::ENUM('=a') AS kind", "kind\n'=a\n", "kind\n=a\n"),
        (
            """SELECT '=1' AS "^a$", '=2' AS "*", [3] AS "^.*$", 4 AS a""",
            "^a$,*,^.*$,a\n'=1,'=2,[3],4\n",
            "^a$,*,^.*$,a\n=1,=2,[3],4\n",
        ),
        ("""SELECT 1 AS "=a", 2 AS "'=a" """, "'=a,'=a\n1,2\n", "=a,'=a\n1,2\n"),
        ("""SELECT 1 AS "+a,b" WHERE false""", '"\'+a,b"\n', '"+a,b"\n'),
    ],
    ids=["pivot", "enum", "patterns", "equal once escaped", "no rows"],
)
def test_formulas_are_escaped_in_headers_and_cells(nextstop, sql, escaped, verbatim):
    assert nextstop("query", sql, "--csv").out == escaped
    assert nextstop("query", sql, "--verbatim").out == verbatim
