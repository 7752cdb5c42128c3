"""Find planets in integral-field spectroscopy cubes."""
