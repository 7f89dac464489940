package config

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/setting"
)

// Problems collects what is wrong with the settings, so that all is told at once.
type Problems struct {
	// Reported, if it is not nil, is shared by exporters that are set up together. It
	// holds the text of their warnings, so that Load returns each only once.
	Reported map[string]bool

	failures, warnings []error
}

// Fail makes Load fail, for an option that cannot be used.
func (p *Problems) Fail(option string, err error) {
	p.failures = append(p.failures, setting.Invalid(option, err))
}

// Ignore warns that a setting is not used, and why.
func (p *Problems) Ignore(what string, why error) { p.warn(fmt.Errorf("%s is ignored: %w", what, why)) }

func (p *Problems) warn(err error) { p.warnings = append(p.warnings, err) }

// newWarnings returns the warnings that are not in Reported, and adds them to it.
func (p *Problems) newWarnings() (warnings []error) {
	if p.Reported == nil {
		return p.warnings
	}
	for _, warning := range p.warnings {
		if text := warning.Error(); !p.Reported[text] {
			p.Reported[text], warnings = true, append(warnings, warning)
		}
	}
	return warnings
}
