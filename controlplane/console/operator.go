package console

// operatorRoutes are the pages that watch and mend.
func operatorRoutes() routes {
	return routes{
		"GET /{$}":       showHome,
		"GET /env/{env}": showOverview,
		"GET /env/":      showMissing,
	}
}

func showOverview(v *visit) error { return v.render("overview", nil) }
