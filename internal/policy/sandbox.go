package policy

import (
	"strings"

	"github.com/hushgram/hushgram/config"
)

// SandboxVariable names the environment variable that is set while a sandbox with this signer runs.
// Devices are off in CI, but one that trusts a sandbox's signer is under test, and so stays on.
// Programs that the test starts inherit the variable.
func SandboxVariable(signer config.SignerKey) string {
	_, digits, _ := strings.Cut(signer.String(), ":")
	return "HUSHGRAM_SANDBOX_" + strings.ToUpper(digits)
}
