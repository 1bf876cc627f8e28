// Package packages tests what `task release` built, outside the checkout and as a user installs it.
// `task release-check` runs it; the ordinary test run skips it.
package packages
