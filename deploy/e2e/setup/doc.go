// Package setup holds install.sh, which prepares a machine for the tests, and the tests of that script.
package setup
