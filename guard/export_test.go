package guard

import "path/filepath"

var (
	ParseDeclared    = parseDeclared
	CheckGPUEvidence = checkGPUEvidence
	GPUHelpersWithin = gpuHelpers
)

// ParseBundled reads a configuration as [OpenBundle] does, so that it opens no path but the two in dir.
func ParseBundled(text []byte, dir string, named map[string][]byte) (*Config, error) {
	given := files{logPolicy: filepath.Join(dir, "log.policy"), enrolmentKey: filepath.Join(dir, "enrolment.key")}
	return parseConfig("guard.yaml", text, &given, namedFiles{contents: named, bundled: true})
}
