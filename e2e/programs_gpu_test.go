//go:build gpu

package e2e

import "testing"

func TestTestProgramsOnGPU(t *testing.T) {
	p, gpu, older := buildOnGPU(t, "programs")
	report := p.test(0, "--arch", older+","+gpu)
	run := report.Tests[0]
	p.equal("the test", []string{report.Variant, run.Path, run.Status, run.Output},
		[]string{gpu, "dist/" + gpu + "/squares_test", "passed", "the squares add up to 140\n"})

	p.edit("table.sh", "i * i", "i + i")
	p.equal("with a wrong table", p.test(1, "--arch", older+","+gpu).Tests[0].Status, "failed")
	p.refuses("add "+gpu+" to arch", "test", "--arch", older)
}
