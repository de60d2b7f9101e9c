package coderef

// pairWindow is how many instructions after an adrp its add is looked for.
const pairWindow = 8

// arm64 code forms an address as a page, with adrp, and adds the rest any time
// later. So a range counts as referred to if its first page is; the rest is
// used only when it follows closely.
func (s *search) arm64(b []byte, addr uint64) {
	for i := int(-addr & 3); i+4 <= len(b); i += 4 {
		op, pc := le.Uint32(b[i:]), addr+uint64(i)
		offset := uint64(int64(int32(op<<8)>>13))<<2 | uint64(op>>29&3)
		switch {
		case op&0x9f000000 == 0x90000000: // adrp
			page := pc&^0xfff + offset<<12
			s.startsIn(page, 4096)
			s.pair(b[i+4:], op&31, page)
		case op&0x9f000000 == 0x10000000: // adr
			s.sure(pc + offset)
		case op&0x3b000000 == 0x18000000: // ldr from a literal
			s.maybe(pc + offset&^3)
			s.maybe(pc + offset&^3 - 8)
		case s.Absolute && op&0x5fe00000 == 0x52a00000: // movz or movk, bits 16 to 31
			s.startsIn(uint64(op>>5&0xffff<<16-uint32(s.Base)), 1<<16)
		}
	}
}

// pair records the address made by the first add that reads register reg.
func (s *search) pair(b []byte, reg uint32, page uint64) {
	for i := 0; i < 4*pairWindow && i+4 <= len(b); i += 4 {
		op := le.Uint32(b[i:])
		if op&0xffc00000 == 0x91000000 && op>>5&31 == reg {
			s.sure(page + uint64(op>>10&0xfff))
			return
		}
		if op&31 == reg { // most likely written over
			return
		}
	}
}
