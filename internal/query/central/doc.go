// Package central is the mathematics of differential privacy for a party that
// holds the raw data: exact noise, its calibration, the private choice of
// groups, and accounting over many releases.
//
// Begin with [Calibrate], which turns a budget and the [Shape] of a table of
// totals into a [Mechanism]. Draw its noise with a [Sampler], and add up the
// [Cost] of each release with [Budget.Account].
//
// Two data sets are neighbours when one is the other with all rows of one
// device added. Totals are integers in which [Unit] is the most that a device
// adds to one measure of one group, so floating-point rounding has no part in
// either the sensitivity or the noise.
package central
