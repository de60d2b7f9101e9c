package fatbin

const (
	// awsSize ends an instance type of AWS, such as p5.48xlarge. A family is a name without it.
	awsSize = `\.(\d*x?large|metal(-\d+xl)?)`
	// googleShape ends a machine type of Google Cloud, such as a3-highgpu-8g.
	googleShape = `-(standard|custom|(high|mega|ultra|edge)gpu)(-[a-z\d]+)*`

	// azureSize starts a size of Azure, such as Standard_NC24ads_A100_v4, or a series, such as NCasT4_v3.
	azureSize = `(standard-)?n[cdgv]c?\d*[a-z]*[- ]?((xl|ndr)[- ])?`
	// azureVersion ends one.
	azureVersion = `[- ]?v\d`
)

const hasAMD = "has an AMD GPU, which runs no CUDA code"

// machines matches what clouds call their machines, in lower case. Google's
// accelerator types, such as nvidia-h100-80gb, read as products. So do a bare
// A2, P4 and P6.
var machines = []naming{
	{number: 30, pattern: `g2` + awsSize},
	{number: 37, pattern: `p2(` + awsSize + `)?`},
	{number: 52, pattern: `g3s?(` + awsSize + `)?`},
	{number: 70, pattern: `p3(dn)?(` + awsSize + `)?`},
	{number: 75, pattern: `(g4dn|g5g)(` + awsSize + `)?`},
	{number: 80, pattern: `p4de?(` + awsSize + `)?|a2` + googleShape},
	{number: 86, pattern: `g5(` + awsSize + `)?`},
	{number: 89, pattern: `(g6[ef]?|gr6f?)(` + awsSize + `)?|g2` + googleShape},
	{number: 90, pattern: `p5(en?)?(` + awsSize + `)?|a3(` + googleShape + `)?`},
	{number: 100, pattern: `(p6-b200|p6e-gb200)(` + awsSize + `)?|u-p6e-gb200x\d+|a4x?` + googleShape},
	{number: 103, pattern: `(p6-b300|p6e-gb300)(` + awsSize + `)?|a4x-maxgpu(-[a-z\d]+)*`},
	{number: 120, pattern: `g7e?(` + awsSize + `)?|g4` + googleShape},

	// Azure's older sizes do not name their GPU.
	{number: 37, pattern: `(standard-)?nc(6|12|24r?)(-promo)?`},
	{number: 52, pattern: `(standard-)?nv((6|12|24)(-promo)?|\d*s[- ]?v[23]|v3)`},
	{number: 60, pattern: `(standard-)?nc(\d*r?s)?[- ]?v2`},
	{number: 61, pattern: `(standard-)?nd(6|12|24r?)s`},
	{number: 70, pattern: `(standard-)?(nc(\d*r?s)?[- ]?v3|nd(40r?s)?[- ]?v2|nd40s[- ]v3)`},
	{number: 80, pattern: `(standard-)?nd(96)?am?sr?[- ]?v4`},

	{number: 75, pattern: azureSize + `t4` + azureVersion},
	{number: 80, pattern: azureSize + `a100` + azureVersion},
	{number: 86, pattern: azureSize + `a10` + azureVersion},
	{number: 90, pattern: azureSize + `h[12]00` + azureVersion},
	{number: 100, pattern: azureSize + `gb200` + azureVersion},
	{number: 103, pattern: azureSize + `gb300` + azureVersion},
	{number: 120, pattern: azureSize + `rtxpro6000(bse)?` + azureVersion},

	{pattern: azureSize + `(mi\d{3}x|v620|v710)` + azureVersion + `|(standard-)?nv(\d+ah?s)?[- ]?v4`, refusal: hasAMD},
	{pattern: `g[24]`, refusal: "is one GPU at AWS and another at Google Cloud"},
	{pattern: `g4ad(` + awsSize + `)?`, refusal: hasAMD},
	{pattern: `n1-(standard|highmem|highcpu|custom)(-\d+)*`, refusal: "takes any of several GPUs"},
}

// SageMaker puts "ml." before an instance type.
var findMachine = newNameTable(`(?:ml\.)?`, machines, "")
