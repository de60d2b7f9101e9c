package link

import "testing"

// These are spellings that the real nvcc.exe carries whole, which the corpus tests show under wine.
func TestWindowsSpellings(t *testing.T) {
	for _, c := range []struct{ text, define, flag string }{
		{`A=C:\dir`, `A=C:\\dir`, `A=C:\dir`},
		{`A=my dir\`, `A=my dir\\\\`, `"A=my dir"\`},
		{`A="a,b"`, `A=\"a\,b\"`, `"A=\"a,b\""`},
		{`A="a\"b"`, `A=\"a\\\\\"b\"`, `"A=\"a\\\"b\""`},
	} {
		if got := windowsDefine(c.text); got != c.define {
			t.Errorf("the define %s is spelled %s, not %s", c.text, got, c.define)
		}
		if got := windowsHostFlag(c.text); got != c.flag {
			t.Errorf("the flag %s is spelled %s, not %s", c.text, got, c.flag)
		}
	}
}
