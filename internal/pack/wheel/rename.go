package wheel

// Renamed returns the project under another name. An extra that requires the project's other extras follows it.
func (p Project) Renamed(name string) Project {
	former, _ := NormalizeProject(p.Name)
	extras := map[string][]string{}
	for extra, requirements := range p.Extras {
		extras[extra] = []string{}
		for _, requirement := range requirements {
			if RequiredProject(requirement) == former {
				requirement = requiredProject.ReplaceAllLiteralString(requirement, name)
			}
			extras[extra] = append(extras[extra], requirement)
		}
	}
	p.Name = name
	p.Extras = extras
	return p
}
