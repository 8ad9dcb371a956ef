-- Each release in a known wheel, stored or not.
CREATE VIEW _wheel_models AS
FROM (VALUES WHEEL_MODELS) wheel_models(family, position, release, month, origin, license)
