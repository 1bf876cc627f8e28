package config

import (
	"cmp"

	"github.com/hushgram/hushgram/privacy"
)

// privacyModel is how a metric protects values: by noise on the device, or by crowds.
type privacyModel interface {
	// declare copies the model's own fields into a definition, and refuses those of the other model.
	declare(m Metric, d *Definition) error
	check(d *Definition) error
	// resolve chooses the local randomizer's parameters, and mechanism builds it from them.
	resolve(m Metric, v *Version) (privacy.Params, error)
	mechanism(v *Version) (*privacy.Mechanism, error)
	terms(v *Version) terms
}

type terms struct {
	mechanism                       string
	epsilon, reportCost, windowCost float64
}

func modelFor(isCrowd bool) privacyModel {
	if isCrowd {
		return crowdModel{}
	}
	return localModel{}
}

func (d *Definition) model() privacyModel { return modelFor(d.IsCrowd()) }

// IsCrowd reports whether the metric is a crowd. Otherwise it is local: devices add the noise.
func (d *Definition) IsCrowd() bool { return d.Crowd != nil }

// MechanismName is the resolved mechanism, such as "ss" or "crowd".
func (v *Version) MechanismName() string { return v.model().terms(v).mechanism }

// Epsilon is the ε of one report, or of a crowd's release.
func (v *Version) Epsilon() float64 { return v.model().terms(v).epsilon }

// Cost is the ε that a device spends in one window, for a change of its value. A crowd's own ε is
// for adding or removing one report, so it costs twice that for each fragment.
func (v *Version) Cost() float64 { return v.model().terms(v).windowCost }

// ReportCost is one report's part of [Version.Cost].
func (v *Version) ReportCost() float64 { return v.model().terms(v).reportCost }

// Longitudinal reports whether devices memoize their answers.
func (v *Version) Longitudinal() bool { return v.Mechanism != nil && v.Mechanism.Longitudinal() }

// localModel randomizes each value on the device.
type localModel struct{}

func (localModel) check(*Definition) error { return nil }

func (localModel) terms(v *Version) terms {
	return terms{v.Privacy.Mechanism, v.Privacy.Epsilon, v.Privacy.Epsilon, v.Privacy.Epsilon}
}

func (localModel) declare(m Metric, d *Definition) error {
	d.Release = cmp.Or(m.Release, ReleaseLive)
	for _, field := range []optionalField{
		{"delta", m.Delta != 0}, {"public_label", m.PublicLabel}, {"match", m.Match != ""}, {"sample", m.Sample != 0},
		{"separator", m.Separator != ""}, {"fragments", m.Fragments != 0}, {"min_crowd", m.MinCrowd != 0},
	} {
		if field.set {
			return fieldError(field.name, "applies only with `mechanism: crowd`; remove it")
		}
	}
	return nil
}

func (localModel) resolve(m Metric, v *Version) (privacy.Params, error) {
	if err := privacy.CheckEpsilon("ε", m.Epsilon); err != nil {
		return privacy.Params{}, &FieldError{"epsilon", err}
	}
	if m.Devices < 0 {
		return privacy.Params{}, fieldError("devices", "is %d; give the size of the fleet", m.Devices)
	}
	if m.EpsilonInf != 0 {
		if err := privacy.CheckEpsilon("ε∞", m.EpsilonInf); err != nil {
			return privacy.Params{}, &FieldError{"epsilon_inf", err}
		}
	}
	params, err := privacy.Resolve(m.WithPrivacy(v.Spec()))
	if err != nil {
		return params, &FieldError{"mechanism", err}
	}
	switch memoizes := params.EpsilonInf > 0; {
	case m.Memoize != nil && *m.Memoize && !memoizes:
		return params, fieldError("memoize", "is true, and %s at this ε adds fresh noise; choose auto and a lower ε, or set epsilon_inf", params.Mechanism)
	case m.Memoize != nil && !*m.Memoize && memoizes:
		return params, fieldError("memoize", "is false, and epsilon_inf asks for memoized answers; remove one of the two")
	case m.Devices == 0 && params.NeedsDevices():
		return params, fieldError("devices", "is missing; %s must know the size of the fleet", params.Mechanism)
	}
	return params, nil
}

// WithPrivacy adds the metric's privacy fields to the description of its items.
func (m Metric) WithPrivacy(spec privacy.Spec) privacy.Spec {
	spec.Mechanism, spec.Epsilon, spec.EpsilonInf = cmp.Or(m.Mechanism, "auto"), m.Epsilon, m.EpsilonInf
	spec.Devices, spec.HashRange = m.Devices, m.HashRange
	// With epsilon_inf and a fleet's size, auto has always meant loloha. Changing that would make
	// the devices of existing projects draw new answers.
	spec.Memoize = m.EpsilonInf == 0 || m.Devices == 0 && m.HashRange == 0
	if m.Memoize != nil {
		spec.Memoize = *m.Memoize
	}
	return spec
}

func (localModel) mechanism(v *Version) (*privacy.Mechanism, error) {
	spec := v.Spec()
	if v.Privacy.Values != spec.Values {
		return nil, fieldError("mechanism", "is set up for %d values, and the metric has %d", v.Privacy.Values, spec.Values)
	}
	if v.Privacy.IsSet() != spec.Set || v.Privacy.IsMean() != spec.Mean || v.Privacy.Groups != spec.Groups {
		return nil, fieldError("mechanism", "%.70q is not set up for type %s; choose auto", v.Privacy.Mechanism, v.Type)
	}
	mechanism, err := privacy.New(v.Privacy)
	if err != nil {
		return nil, &FieldError{"mechanism", err}
	}
	return mechanism, nil
}
