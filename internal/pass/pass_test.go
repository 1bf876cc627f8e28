package pass

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/hushgram/hushgram/internal/testbed"
)

// The first test vector of RFC 9578 for blind RSA. vectorRandom is its nonce, salt and blind.
const (
	vectorKey = `
		30820152303d06092a864886f70d01010a3030a00d300b0609608648016503040202a11a301806092a864886f70d010108300b0609608648
		016503040202a2030201300382010f003082010a0282010100cb1aed6b6a95f5b1ce013a4cfcab25b94b2e64a23034e4250a7eab43c0df3a
		8c12993af12b111908d4b471bec31d4b6c9ad9cdda90612a2ee903523e6de5a224d6b02f09e5c374d0cfe01d8f529c500a78a2f67908fa68
		2b5a2b430c81eaf1af72d7b5e794fc98a3139276879757ce453b526ef9bf6ceb99979b8423b90f4461a22af37aab0cf5733f7597abe44d31
		c732db68a181c6cbbe607d8c0e52e0655fd9996dc584eca0be87afbcd78a337d17b1dba9e828bbd81e291317144e7ff89f55619709b096cb
		b9ea474cead264c2073fe49740c01f00e109106066983d21e5f83f086e2e823c879cd43cef700d2a352a9babd612d03cad02db134b7e225a
		5f0203010001`
	vectorContext = `
		8e7acc900e393381e8810b7c9e4a68b5163f1f880ab6688a6ffe780923609e88`
	vectorRandom = `
		aa72019d1f951df197021ce63876fe8b0a02dc1c31a12b0a2dd1508d07827f053d980852fa570c064204feb8d107098db976ef8c2137e864
		1d234bbd88a986fdb306a7af220cfadede08f51e1ef61766425421de54c7381864ce36473abfb988c454fe6c27de863de702a6a2adca153f
		a2de47bd8fcd62734caa8ce1f920b77d980ab58c32d16dde54873f28ca968e8c125b8363514be68972f553655bcc7f80a284cc327e47e804
		a47333c5b3cdf773312cc7ad9fda748aed0baa7e19c5a2d1dafda718f086d7fc0a4bc02d488e0f20812daee335af7177b7a8369bd617066a
		ed7a58f659f295c36b418827f679725b81ca14ea16fb82df21ad76da1ac38dcf24bf6252f8510e2308608ac9197f6cb54fdcb19db1783730
		2a2b87d659c5605f35f3709a130f0c3d50e172f0cae36cbc9467f9914895a215a9e32443bcafff795273ccf8965a7eaa8c0b2184763e3e5c`
	vectorRequest = `
		0002086a95be84b63cfed0993bb579194a72a95057e1548ac463a9a5b33b011f2b2011d59487f01862f1d8e4d5ea42e73a660fbc3d010b94
		4a54da3a4e0942f8894c0884589b438cb902e9a34278970f33c16f351f7dae58d273c3ab66ef368da36f785e89e24d1d983d5c34311cd21f
		290f9e89e8646ab0d0a48988fcd46230de5e7603cd12cc95c7ec5002e5e26737aa7eb69c626476e6c8d46510ee404a3d7daf3a23b7c66735
		d363ca13676925c6ed0117f60d165ce1f8ba616d041b6384baf6da3e2f757cb18e879a4f8595c2dc895ddf1f4279c75768d108b5c47f95f9
		4e81e2d8b9c8b74476924ab3b7c45243fc99ac5466e8a3680ad37fa15c96010b274094`
	vectorResponse = `
		675d84b751d9e593330ec4b6d7ab69c9a61517e98971f4b736150508174b4335761464f237be2d72bbae4b94dffc6143413f6351f1aa4efd
		e6c32d4d6d9392a008290d56d1222f9b77a1336213e01934f7d972f3bf9ea5a5786c321352f103b3667e605379a55f0fb925fbb09b8a9f85
		e7dd4b388a3b49d06fd70ba28f6a780e3bc8f6421554fd6c38b63ef19f84ccfcf14709dd0b4d72213c1f060893854eba0ea1a147e275da32
		0db5e9849882d5f9179efa8a2d8d3b803f9d1445ef5c1f660be08883ce9b29a0a992fc035d2938cbb61c440044438dbb8b3ce7158a8f9827
		d230482f622d291406ab236b32b122627ae0fd36bd0d6b7607b8044ace404d44`
	vectorToken = `
		0002aa72019d1f951df197021ce63876fe8b0a02dc1c31a12b0a2dd1508d07827f055969f643b4cfda5196d4aa86aeb5368834f4f06de469
		50ed435b3b81bd036d44ca572f8982a9ca248a3056186322d93ca147266121ddeb5632c07f1f71cd2708bc6a21b533d07294b5e900faf553
		7dd3eb33cee4e08c9670d1e5358fd184b0e00c637174f5206b14c7bb0e724ebf6b56271e5aa2ed94c051c4a433d302b23bc52460810d489f
		b050f9de5c868c6c1b06e3849fd087629f704cc724bc0d0984d5c339686fcdd75f9a9cdd25f37f855f6f4c584d84f716864f546b696d620c
		5bd41a811498de84ff9740ba3003ba2422d26b91eb745c084758974642a42078201543246ddb58030ea8e722376aa82484dca9610a8fb7e0
		18e396165462e17a03e40ea7e128c090a911ecc708066cb201833010c1ebd4e910fc8e27a1be467f78671836a508257123a45e4e0ae2180a
		434bd1037713466347a8ebe46439d3da1970`
)

func unhex(text string) []byte {
	return testbed.Must(hex.DecodeString(strings.Join(strings.Fields(text), "")))
}

func TestTheVectorOfRFC9578(t *testing.T) {
	key, err := ParseKey(unhex(vectorKey))
	testbed.Check(t, err)
	challenge := newChallenge("issuer.example", unhex(vectorContext), "origin.example")
	request, err := NewRequest(key, challenge, bytes.NewReader(unhex(vectorRandom)))
	testbed.Check(t, err)
	if !bytes.Equal(request.Body, unhex(vectorRequest)) {
		t.Errorf("the request is %x", request.Body)
	}
	signed, err := request.Finish(unhex(vectorResponse))
	testbed.Check(t, err)
	if !bytes.Equal(signed[:], unhex(vectorToken)) || !key.Verify(signed) || signed.Challenge() != challenge {
		t.Errorf("the token is %x, or does not verify", signed[:])
	}
}

func TestEveryByteOfAPassIsChecked(t *testing.T) {
	key := testbed.Must(ParseKey(unhex(vectorKey)))
	for i := range Size {
		changed := Pass(unhex(vectorToken))
		changed[i] ^= 1
		if key.Verify(&changed) {
			t.Errorf("a pass verifies with byte %d changed", i)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	f.Add(unhex(vectorKey))
	f.Add(unhex(vectorKey)[len(keyHeader):])
	f.Fuzz(func(t *testing.T, encoded []byte) {
		key, err := ParseKey(encoded)
		if err == nil && (!bytes.Equal(key.Bytes(), encoded) || key.public.Size() != SignatureSize) {
			t.Errorf("%x was read as %x", encoded, key.Bytes())
		}
	})
}

func BenchmarkVerify(b *testing.B) {
	key, signed := testbed.Must(ParseKey(unhex(vectorKey))), Pass(unhex(vectorToken))
	for b.Loop() {
		key.Verify(&signed)
	}
}

func TestOnlyProtectedURLsAreAccepted(t *testing.T) {
	for address, valid := range map[string]bool{
		"https://example.com/x": true, "http://127.0.0.1:1": true, "http://[::1]": true, "http://localhost": true,
		"http://example.com": false, "http://localhost.example.com": false, "example.com": false, "": false,
		"https://user:secret@example.com": false, "ftp://127.0.0.1": false,
	} {
		if err := CheckURL("it", address); (err == nil) != valid {
			t.Errorf("%q: %v", address, err)
		}
	}
}
