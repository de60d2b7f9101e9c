package templates

import (
	"strings"
	"testing"
)

func TestConfigure(t *testing.T) {
	values := map[string]string{"ON": "1", "OFF": "off", "TEXT": `$1 @ON@ \n`}
	for template, want := range map[string]string{
		"a @TEXT@ ${ON} ${OTHER} me@example.org\r\n": `a $1 @ON@ \n 1 ${OTHER} me@example.org` + "\r\n",
		"#  cmakedefine ON @ON@\r\n":                 "#  define ON 1\r\n",
		"#cmakedefine OFF\n#cmakedefine NO @NO@":     "/* #undef OFF */\n/* #undef NO */",
		"#cmakedefine01 ON\n#cmakedefine01 OFF\n":    "#define ON 1\n#define OFF 0\n",
	} {
		if got, err := Configure(template, values); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", template, got, err, want)
		}
	}
	if _, err := Configure("\n@ON@ @GONE@", values); err == nil || !strings.Contains(err.Error(), "line 2 has @GONE@") {
		t.Errorf("a name without a value gives %v", err)
	}
}
