// Package released tests two promises: what a release stored opens whole in today's programs, and
// a program that follows a release's docs keeps working.
//
// The tests build the release from git history and let it write its files anew, so nothing in them
// expires. They import no package of Hushgram, and drive only the commands and the documented Go
// names. A change that needs an edit here breaks a promise.
package released
